local_file:
  config: {filename: <path>, content: one, file_permission: "0600"}
  edit: {content: two}
  remove: {file_permission: null}
local_sensitive_file:
  config: {filename: <path>, content: one, directory_permission: "0750"}
  edit: {content: two}
  remove: {directory_permission: null}
