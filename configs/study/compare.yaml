# @package _global_
study:
  name: compare
choices: none # ours are for the paper's data sets, and their rates can be too high for small ones
