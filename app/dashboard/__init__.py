"""The Streamlit page, and the server that shows it."""
