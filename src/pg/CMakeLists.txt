ballast_layer(pg USES ballast_os PostgreSQL::PostgreSQL)
