level: app-default
param: default
