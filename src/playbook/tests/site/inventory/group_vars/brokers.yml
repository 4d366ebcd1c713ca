side: inventory-child
