ballast_layer(move USES ballast_catalog ballast_shard ballast_load)
ballast_embed(move layout.sql layout.sql)
ballast_embed(move constraints.sql constraints.sql)
