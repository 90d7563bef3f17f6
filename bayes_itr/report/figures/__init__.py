"""The report's figures, a module for each of its sections. `bayes_itr.figures` lists them."""
