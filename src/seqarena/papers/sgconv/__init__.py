"""Li, Cai, Zhang, Chen and Dey (2022), arXiv:2210.09298: SGConv against S4 and attention."""
