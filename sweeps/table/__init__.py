"""From the `data` section of a grid file to the arrays that networks train on."""
