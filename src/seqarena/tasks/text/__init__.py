"""Language modelling, masked language modelling and GLUE."""
