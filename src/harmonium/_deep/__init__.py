"""What only deep models need: greedy training, the DBN's directed layers, and fine-tuning."""
