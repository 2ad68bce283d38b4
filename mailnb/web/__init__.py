"""The users' and the administrator's pages, on admin/, and the mail that leads to them."""
