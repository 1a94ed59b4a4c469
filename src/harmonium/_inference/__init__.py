"""Posteriors, partition functions and likelihoods."""
