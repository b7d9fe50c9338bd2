name: figure8
