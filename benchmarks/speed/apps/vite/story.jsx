import React, { useEffect, useState } from "react";
import { useParams } from "react-router-dom";

export default function Story() {
  const { number } = useParams();
  const [story, setStory] = useState();
  useEffect(() => {
    fetch(`/data/${number}.json`).then((reply) => reply.json()).then(setStory);
  }, [number]);
  useEffect(() => {
    if (story) document.title = `${story.headline} | Harbour Gazette`;
  }, [story]);
  return story ? <article><h1>{story.headline}</h1><p>{story.text}</p></article> : <p>Loading…</p>;
}
