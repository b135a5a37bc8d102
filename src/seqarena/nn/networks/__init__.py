"""The whole networks that `seqarena.nn` offers as plain modules. The TCN lies with its layer."""
