name: middle # an entry of the model's meta.sites
at: null # or exact sites, such as [pool1,pool2]
