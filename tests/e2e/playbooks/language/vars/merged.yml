whole: { more: 1 }
