name: korean
