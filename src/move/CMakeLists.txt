ballast_layer(move USES ballast_catalog ballast_shard ballast_load)
