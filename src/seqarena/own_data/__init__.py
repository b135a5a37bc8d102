"""A wing: a user's tables, series, texts and recordings as tasks, and the scoring of predictions made elsewhere.

`tables` reads a file into typed columns. From those, `examples` makes examples, which `splits` deals and `tasks`
serves; and `scoring` reads predictions. `export` writes a task's examples for a model that is trained elsewhere.
"""
