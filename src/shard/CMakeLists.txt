ballast_layer(shard USES ballast_pg)
ballast_embed(shard shard.sql schema/*.sql)
ballast_embed(shard describe_tables.sql describe_tables.sql)
ballast_embed(shard survey.sql survey.sql)
