"""The Streamlit pages, and the server that shows them."""
