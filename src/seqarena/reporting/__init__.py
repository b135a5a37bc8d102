"""Tables, figures and the HTML page, made from run records alone."""
