"""The steps over sorted scores, written in three ways. `Dialect.ranking` chooses one."""
