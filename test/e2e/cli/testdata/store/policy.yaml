domain: shop
classes:
  api:
    routes: [/*]
    limits:
      - { per: sub or ip, limit: 2, window: 1h }
      - { per: all, limit: 1000, window: 1h }
  search:
    routes: [/search]
    limits:
      - { per: sub or ip, limit: { standard: 5, pro: unlimited }, window: 1m }
