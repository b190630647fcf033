ballast_layer(control USES ballast_move)
