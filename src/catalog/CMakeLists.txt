ballast_layer(catalog USES ballast_pg)
ballast_embed(catalog catalog.sql schema/*.sql)
