# The connection for billing.py. Put in your own address and user, then:
#
#     export SHOP_PASSWORD=...
#     tdk collection create --name shop --conn-file examples/billing.yaml
#     tdk fn register --coll shop --path examples/billing.py::billing
kind: connectionDef
apiVersion: '1.0'
type: tabsdatak.conn.postgres:PostgresCdcStreamSrcConn
spec:
  uri: postgres://127.0.0.1:5432/shop
  credentials:
    kind: userPasswordCredentials
    apiVersion: '1.0'
    type: tabsdatak.conn.common.types:UserPassword
    spec: {user: replicator, password: $secret:SHOP_PASSWORD}
