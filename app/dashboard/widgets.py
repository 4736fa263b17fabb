"""Pieces that several parts of the page show."""

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from wattshed.app.wording import Rows


def draw(figure: go.Figure, key: str) -> None:
    st.plotly_chart(figure, key=key, config={"displaylogo": False, "displayModeBar": False})


def show_table(rows: Rows, caption: str) -> None:
    table = pd.DataFrame(rows)
    st.table(table.set_index(table.columns[0]))
    st.caption(caption)
