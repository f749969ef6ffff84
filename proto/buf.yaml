version: v2
lint:
  use:
    - STANDARD
    - COMMENT_ENUM
    - COMMENT_ONEOF
    - COMMENT_RPC
    - COMMENT_SERVICE
  # The private protos are proto2 with required fields, which spares their readers an `Option` each.
  ignore_only:
    COMMENT_ENUM: &private
      - tabletide/stored
      - tabletide/worker
    COMMENT_ONEOF: *private
    COMMENT_SERVICE: *private
    ENUM_FIRST_VALUE_ZERO: *private
    FIELD_NOT_REQUIRED: *private
    RPC_REQUEST_STANDARD_NAME: *private
    RPC_RESPONSE_STANDARD_NAME: *private
