ballast_layer(catalog USES ballast_load ballast_pg)
ballast_embed(catalog catalog.sql schema/*.sql)
ballast_embed(catalog locate.sql locate.sql)
