package graph

const MaxReasons = maxReasons
