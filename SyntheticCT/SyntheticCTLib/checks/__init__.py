"""What can be said of a synthetic CT without a real one: whether its input suits the method, and its uncertainty."""
