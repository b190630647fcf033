ballast_layer(load USES ballast_core)
