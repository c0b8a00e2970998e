"""Counter pairs: synthetic rows that look alike and differ in label, where the label is whether two texts match."""
