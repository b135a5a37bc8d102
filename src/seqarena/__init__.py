"""Which sequence model is better on this task, at equal cost?"""
