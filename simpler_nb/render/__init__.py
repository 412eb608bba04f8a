"""Text, pictures and widgets. Only `debugger` and `live` import a widget library."""
