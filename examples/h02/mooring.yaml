devices:
  - {protocol: h02, listen: "127.0.0.1:7613", allow: ["*"]}
