# Three grades of construction quality. Give it the table: see docs/examples.md.
target: QUALITY
recipe: classic
features: [SALES_PRICE, YEAR_BUILT, FINISHED_AREA]
holdout: 0.25
