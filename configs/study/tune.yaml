name: tune
