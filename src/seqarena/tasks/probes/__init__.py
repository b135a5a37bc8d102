"""Small generated tasks that each ask for one ability: recall, state tracking, or those of MAD."""
