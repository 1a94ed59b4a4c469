"""What a column holds: labels, numbers, dates, identifiers or free text."""
