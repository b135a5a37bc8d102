"""Bai, Kolter and Koltun (2018), arXiv:1803.01271: the TCN against the LSTM, the GRU and the RNN."""
