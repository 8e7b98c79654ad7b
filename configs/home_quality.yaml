# Three grades of construction quality. Give it the table: see docs/examples-classic.md.
target: QUALITY
features: [SALES_PRICE, YEAR_BUILT, FINISHED_AREA]
holdout: 0.25
