"""`mailnb serve`: the listeners, and the processes that it watches over."""
