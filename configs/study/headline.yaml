name: headline
