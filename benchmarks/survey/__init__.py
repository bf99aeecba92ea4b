"""Times every operator on seeded random shapes, dtypes and layouts, beside eager torch."""
