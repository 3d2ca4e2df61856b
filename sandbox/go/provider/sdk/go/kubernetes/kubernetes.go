package kubernetes

type UntypedArgs map[string]any
