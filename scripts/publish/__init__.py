"""`make publish`: training the missing results, and updating the files that follow from them."""
