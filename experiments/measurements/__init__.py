"""What is measured on a network beyond its error."""
