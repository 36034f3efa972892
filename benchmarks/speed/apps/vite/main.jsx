import React, { lazy, Suspense } from "react";
import { createRoot } from "react-dom/client";
import { BrowserRouter, Link, Route, Routes } from "react-router-dom";

const Story = lazy(() => import("./story.jsx"));

createRoot(document.getElementById("root")).render(
  <BrowserRouter>
    <nav><Link to="/">Harbour Gazette</Link> <Link to="/about">About the newspaper</Link></nav>
    <Suspense>
      <Routes><Route path="/stories/:number" element={<Story />} /></Routes>
    </Suspense>
  </BrowserRouter>,
);
