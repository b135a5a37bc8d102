"""Long Range Arena, Speech Commands, GLUE and ImageNet."""
