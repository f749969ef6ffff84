# Where the collection's files are: a folder of the server's machine.
kind: connectionDef
apiVersion: '1.0'
type: tabsdatak.conn.localfile:LocalFileSrcConn
spec:
  base_path: BASE_PATH
