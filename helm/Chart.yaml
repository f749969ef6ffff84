apiVersion: v2
name: tabletide
description: A pub/sub server for tables, as coordinators and workers over etcd and S3
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
keywords: [cdc, tables, postgres, mysql, kafka]
